# Serves the model on the claim named demur-models, which you create, in place of the image's own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: deployment.yaml
