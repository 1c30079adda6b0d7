package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.sched/e2e/testenv"
)

const ungateJob, cleanNodesJob = "berth-ungate", "berth-clean-nodes"

// jobChecks has a function for each Job that Helm must run. It gets the Job's log, while Helm still waits for the Job.
type jobChecks map[string]func(log string)

// helmWithJobs runs Helm to its end, and meanwhile each Job that Helm creates, with that Job's service account.
func helmWithJobs(f *testenv.Fixture, checks jobChecks, args ...string) {
	f.T.Helper()
	command := f.Run(testenv.Command{Program: "helm", Args: args})
	var ran []string
	for job := awaitJob(f, command); job != nil; job = awaitJob(f, command) {
		spec := job.Spec.Template.Spec
		result := f.Exec(asProcess(f, spec, spec.Containers[0].Command))
		if result.ExitCode != 0 {
			f.T.Fatalf("the Job %s failed: %s", job.Name, result.Stderr)
		}
		if check := checks[job.Name]; check != nil {
			check(result.Stdout + result.Stderr)
		}
		ran = append(ran, job.Name)

		now := time.Now().UTC().Format(time.RFC3339)
		f.Patch(job, testenv.Fields{"status": testenv.Fields{
			"startTime": now, "completionTime": now, "succeeded": 1,
			"conditions": []testenv.Fields{{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}},
		}}, "status")
	}
	if command.Wait() != 0 {
		f.T.Fatalf("helm %v: %s", args, command.Log())
	}
	for name := range checks {
		if !slices.Contains(ran, name) {
			f.T.Fatalf("Helm ended without the Job %s: %s", name, command.Log())
		}
	}
}

// awaitJob returns a Job that has yet to run, or nil once Helm has ended.
func awaitJob(f *testenv.Fixture, helm *testenv.Process) (job *batchv1.Job) {
	f.T.Helper()
	f.Eventually("Helm to create a Job, or to end", func(ctx context.Context) error {
		if !helm.Running() {
			return nil
		}
		jobs, err := f.Client.BatchV1().Jobs(chartNamespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, each := range jobs.Items {
			if len(each.Status.Conditions) == 0 {
				job = &each
				return nil
			}
		}
		return errors.New("it has done neither: " + helm.Log())
	})
	return job
}

// failJob does as the Job controller does when a Job reaches its deadline.
func failJob(f *testenv.Fixture, job *batchv1.Job) {
	f.T.Helper()
	if deadline := job.Spec.ActiveDeadlineSeconds; deadline == nil || *deadline >= 300 {
		f.T.Fatalf("the Job %s outlasts Helm's five minutes", job.Name)
	}
	f.Patch(job, testenv.Fields{"status": testenv.Fields{
		"startTime": time.Now().UTC().Format(time.RFC3339),
		"conditions": []testenv.Fields{
			{"type": "FailureTarget", "status": "True", "reason": "DeadlineExceeded"},
			{"type": "Failed", "status": "True", "reason": "DeadlineExceeded"},
		},
	}}, "status")
}

// uninstallChart also checks that nothing is left but the Job whose log a user may want to read.
func uninstallChart(f *testenv.Fixture, checks jobChecks) {
	f.T.Helper()
	helmWithJobs(f, checks, "uninstall", "berth", "--namespace", chartNamespace)
	const kinds = "clusterroles,clusterrolebindings,roles,rolebindings,deployments,configmaps,serviceaccounts,pdb,jobs," +
		"validatingadmissionpolicies,validatingadmissionpolicybindings"
	left := f.Kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=berth", "-o", "name")
	if left != fmt.Sprintf("job.batch/%s\n", cleanNodesJob) {
		f.T.Errorf("these are left:\n%s", left)
	}
}
