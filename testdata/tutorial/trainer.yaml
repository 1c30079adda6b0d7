apiVersion: v1
kind: Pod
metadata:
  name: trainer
  annotations:
    berth.sched/node-annotation-selector: example.com/dataset=images
spec:
  schedulingGates: [{name: berth.sched/placement}]
  containers: [{name: app, image: example.com/app:1}]
