package testenv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Timeout limits every wait. It is generous for a busy machine, yet well short of the five minutes after which the
// scheduler retries a parked pod anyway.
const Timeout = 2 * time.Minute

type final struct{ error }

// GiveUp marks an error that waiting cannot cure, so that Eventually returns at once.
func GiveUp(err error) error {
	return final{err}
}

// Eventually calls check until it returns nil. After Timeout, or at the context's deadline if it has one, it returns
// check's last error.
func Eventually(ctx context.Context, what string, check func(context.Context) error) error {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Timeout)
		defer cancel()
	}
	var last error
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if errors.As(err, &final{}) {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w: %w", what, ctx.Err(), last)
		case <-time.After(pause):
		}
	}
}

// WaitScheduled returns the node that the pod is bound to.
func (e *Env) WaitScheduled(ctx context.Context, pod *corev1.Pod) (node string, err error) {
	err = Eventually(ctx, "pod "+pod.Name+" to be scheduled", func(ctx context.Context) error {
		current, err := e.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if node = current.Spec.NodeName; node == "" {
			return fmt.Errorf("its status says %q", SchedulingMessage(current))
		}
		return nil
	})
	return node, err
}

// WaitPending waits until an attempt to schedule the pod has failed with a message that holds all these texts, and
// returns the message.
func (e *Env) WaitPending(ctx context.Context, pod *corev1.Pod, texts ...string) (message string, err error) {
	err = Eventually(ctx, "pod "+pod.Name+" to be refused", func(ctx context.Context) error {
		current, err := e.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if current.Spec.NodeName != "" {
			return GiveUp(fmt.Errorf("it was placed on %s", current.Spec.NodeName))
		}
		if message = SchedulingMessage(current); message == "" {
			return errors.New("no attempt has failed")
		}
		return ContainsAll(message, texts...)
	})
	return message, err
}

// SchedulingMessage is why the pod's last attempt failed, or empty.
func SchedulingMessage(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Message
		}
	}
	return ""
}

// ContainsAll names the first of the parts that text lacks.
func ContainsAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from: %s", part, text)
		}
	}
	return nil
}

// WaitSelected returns the claim's node, once it has one.
func (e *Env) WaitSelected(ctx context.Context, claim *corev1.PersistentVolumeClaim) (string, error) {
	err := Eventually(ctx, "a node to be selected for "+claim.Name, func(ctx context.Context) error {
		if err := e.Get(ctx, claim); err != nil || claim.Annotations[SelectedNode] != "" {
			return err
		}
		return errors.New("none is")
	})
	return claim.Annotations[SelectedNode], err
}
