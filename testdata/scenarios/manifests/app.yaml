# A pod that mounts the claim `data`, which each scenario defines for itself.
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers: [{name: app, image: example.com/app:1}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
