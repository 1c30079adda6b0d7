apiVersion: v2
name: berth
description: Puts a pod where its data can be reached, by a scheduling gate or a scheduler, and frees stuck claims
type: application
version: 0.3.0
appVersion: 0.3.0
# The controller and the gate need this much. The scheduler checks for its own version.
kubeVersion: ">=1.30.0-0"
