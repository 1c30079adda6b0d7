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

// Node is all that the guest sees of one: the name, the labels, the annotations.
type Node []Value

// Project appends what the guest would see of a node.
func (k *NodeKeys) Project(values Node, node *v1.Node) Node {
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

// encode gives the "node" of berth.h, or nothing for nil.
func (k *NodeKeys) encode(node *v1.Node) []byte {
	if node == nil {
		return nil
	}
	var room [UsualValues]Value
	return encodeNodes(k.Project(room[:0], node))
}

// encodeNodes gives the "nodes" of berth.h.
func encodeNodes(nodes ...Node) []byte {
	list := make([]byte, 0, 32*len(nodes))
	for _, node := range nodes {
		for _, value := range node {
			if value.Present {
				list = appendItem(list, value.Text)
			} else {
				list = appendAbsent(list)
			}
		}
	}
	return list
}
