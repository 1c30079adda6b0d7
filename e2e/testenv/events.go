package testenv

import (
	"crypto/rand"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClaimEvent is a Normal one, seen once, about a claim that has been created.
func ClaimEvent(claim *corev1.PersistentVolumeClaim, reason string, at time.Time) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: named(claim.Namespace, claim.Name+"."+strings.ToLower(rand.Text())),
		InvolvedObject: corev1.ObjectReference{
			Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
		},
		Type: corev1.EventTypeNormal, Reason: reason,
		Count: 1, FirstTimestamp: metav1.NewTime(at), LastTimestamp: metav1.NewTime(at),
	}
}
