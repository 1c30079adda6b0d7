// Package e2e tests the built programs on a real control plane. CONTRIBUTING.md says how to run it.
package e2e
