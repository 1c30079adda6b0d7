package guest

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// NodeKeys are the parts of a node that a plan depends on.
type NodeKeys struct {
	Name        bool     `json:"name"`
	Labels      []string `json:"labels"`
	Annotations []string `json:"annotations"`
}

// Value is what a node has under one key.
type Value struct {
	Text    string
	Present bool
}

// Project appends all that the guest would see of a node: the name, the labels, the annotations.
func (k *NodeKeys) Project(values []Value, node *v1.Node) []Value {
	var name Value
	if k.Name {
		name = Value{node.Name, true}
	}
	values = append(values, name)
	for _, key := range k.Labels {
		text, present := node.Labels[key]
		values = append(values, Value{text, present})
	}
	for _, key := range k.Annotations {
		text, present := node.Annotations[key]
		values = append(values, Value{text, present})
	}
	return values
}

// UsualValues is room for most projections, to keep them on the stack.
const UsualValues = 12

// Alike tells whether the guest could not tell two nodes apart.
func (k *NodeKeys) Alike(a, b *v1.Node) bool {
	var left, right [UsualValues]Value
	return slices.Equal(k.Project(left[:0], a), k.Project(right[:0], b))
}

// encode gives the "node" of berth.h.
func (k *NodeKeys) encode(node *v1.Node) []byte {
	if node == nil {
		return nil
	}
	var room [UsualValues]Value
	list := make([]byte, 0, 64)
	for _, value := range k.Project(room[:0], node) {
		if value.Present {
			list = appendItem(list, value.Text)
		} else {
			list = appendAbsent(list)
		}
	}
	return list
}
