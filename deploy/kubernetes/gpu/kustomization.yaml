apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base

images:
  - name: demur
    newTag: 0.2.0-gpu

patches:
  - path: deployment.yaml
  - path: autoscaler.yaml
