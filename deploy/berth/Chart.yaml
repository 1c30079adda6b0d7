apiVersion: v2
name: berth
description: A scheduler that puts a pod where its data can be reached, and a controller that frees stuck claims
type: application
version: 0.1.0
appVersion: 0.1.0
# The scheduler is kube-scheduler 1.34, which must not be newer than the API server.
kubeVersion: ">=1.34.0-0"
