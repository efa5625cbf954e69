# One study on KubeRay 1.5 or newer, with GPU workers that scale from zero. docs/clusters.md has the commands.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: polyplab
spec:
  entrypoint: polyplab run /study/study.yaml    # the secret has POLYPLAB_STORE
  backoffLimit: 3                               # each try goes on from the store
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    authOptions: {mode: token}                  # KubeRay makes the token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:                                 # keep this pod off preemptible nodes
        spec:
          containers:
            - name: head
              image: registry.example.org/polyplab:0.1.0
              envFrom: [{secretRef: {name: polyplab}}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts: [{name: study, mountPath: /study}]
          volumes: [{name: study, configMap: {name: polyplab-study}}]
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: registry.example.org/polyplab:0.1.0
                envFrom: [{secretRef: {name: polyplab}}]
                resources:
                  limits: {cpu: "8", memory: 48Gi, nvidia.com/gpu: 1}
