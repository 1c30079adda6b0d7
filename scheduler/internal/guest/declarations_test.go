package guest

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestConcernsIncludeOnlyThePodsThatTheyDescribe(t *testing.T) {
	mounting := func(source v1.VolumeSource) *v1.Pod {
		return &v1.Pod{Spec: v1.PodSpec{Volumes: []v1.Volume{{VolumeSource: source}}}}
	}
	annotated := func(key string) *v1.Pod {
		return &v1.Pod{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: ""}}}
	}
	claim := mounting(v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{}})
	both := &Concerns{Claims: true, AnnotationPrefixes: []string{"a/"}}
	for name, test := range map[string]struct {
		concerns *Concerns
		pod      *v1.Pod
		want     bool
	}{
		"no declaration":      {nil, &v1.Pod{}, true},
		"a claim":             {both, claim, true},
		"an unwanted claim":   {&Concerns{}, claim, false},
		"an ephemeral volume": {both, mounting(v1.VolumeSource{Ephemeral: &v1.EphemeralVolumeSource{}}), true},
		"another volume":      {both, mounting(v1.VolumeSource{EmptyDir: &v1.EmptyDirVolumeSource{}}), false},
		"the prefix":          {both, annotated("a/b"), true},
		"another annotation":  {both, annotated("b/a/"), false},
	} {
		if got := test.concerns.Include(test.pod); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
