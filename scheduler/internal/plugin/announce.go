package plugin

import (
	"context"
	"os"
	"time"

	v1 "k8s.io/api/core/v1"
)

const (
	// The scheduler drops Events until it has finished starting.
	announceCheck = 5 * time.Second
	// An Event expires after an hour, but one that is repeated within six minutes is kept up.
	announceAgain = 5 * time.Minute
	namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

// keepAnnouncing leaves an Event that names the guest, so that `berth doctor` can compare it with the controller's.
// The digest is the Event's action, because Events that differ only in their note are merged.
func (p *Plugin) keepAnnouncing(ctx context.Context) {
	name, _ := os.Hostname()
	self := &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name}
	// A static pod has no service account, and its hostname is its node's.
	if namespace, err := os.ReadFile(namespaceFile); err == nil {
		self.Kind, self.Namespace = "Pod", string(namespace)
	}
	announced, due := "", time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-time.After(announceCheck):
			if digest := p.current.Load().digest; digest != announced || now.After(due) {
				p.recorder.Eventf(self, nil, v1.EventTypeNormal, "GuestLoaded", digest, "The profile %s runs the guest %s", p.profile, digest)
				announced, due = digest, now.Add(announceAgain)
			}
		}
	}
}
