package guest

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// The names under which a guest registers the events of nodes, and of the waiting pod itself.
const (
	Nodes = "nodes"
	Pods  = "pods"
)

// Action is what happened to an object, by its name in wit/scheduler.wit.
type Action string

const (
	Add               Action = "add"
	Update            Action = "update"
	Delete            Action = "delete"
	UpdateLabel       Action = "update-label"
	UpdateAnnotation  Action = "update-annotation"
	UpdateTaint       Action = "update-taint"
	UpdateAllocatable Action = "update-allocatable"
	UpdateCondition   Action = "update-condition"
)

// Event is a change for which a guest gives hints.
type Event struct {
	Resource string `json:"resource"`
	Action   Action `json:"action"`
}

func (e Event) String() string { return e.Resource + "/" + string(e.Action) }

// Resource is one that a guest looks up.
type Resource struct {
	// Name is as kubectl writes it: the plural, then the group.
	Name    string  `json:"name"`
	Version string  `json:"version"`
	Indexes []Index `json:"indexes"`
}

// Index finds objects by the strings at some paths.
type Index struct {
	Name   string     `json:"name"`
	Fields [][]string `json:"fields"`
}

// Concerns say which pods a guest may have an opinion on.
type Concerns struct {
	Claims             bool     `json:"claims"`
	AnnotationPrefixes []string `json:"annotation_prefixes"`
}

// Include tells whether to ask the guest about a pod. Nil concerns include every pod.
func (c *Concerns) Include(pod *v1.Pod) bool {
	if c == nil {
		return true
	}
	for i := range pod.Spec.Volumes {
		if volume := &pod.Spec.Volumes[i]; c.Claims && (volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil) {
			return true
		}
	}
	for key := range pod.Annotations {
		if slices.ContainsFunc(c.AnnotationPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return true
		}
	}
	return false
}

// Declarations are what a guest asks of its host.
type Declarations struct {
	Resources []Resource `json:"resources"`
	Events    []Event    `json:"events"`
	Concerns  *Concerns  `json:"concerns"`
}

// Registers tells whether the guest gives hints for an event.
func (d *Declarations) Registers(event Event) bool {
	return slices.Contains(d.Events, event) ||
		strings.HasPrefix(string(event.Action), "update-") && slices.Contains(d.Events, Event{event.Resource, Update})
}
