// Package e2e tests the built programs on a real control plane. docs/testing.md says how to run it.
package e2e
