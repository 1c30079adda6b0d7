# A pod that needs a node annotated with example.com/tier: gold.
apiVersion: v1
kind: Pod
metadata:
  name: app
  annotations: {berth.sched/node-annotation-selector: example.com/tier=gold}
spec:
  containers: [{name: app, image: example.com/app:1}]
