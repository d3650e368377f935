# The two Secrets that kuberay.yaml uses. Make them with `kubectl create secret`, as docs/operating/cluster.md shows,
# or fill in a copy of this file. Kubernetes refuses it as it stands, since the blanks are not base64.
apiVersion: v1
kind: Secret
metadata:
  name: populace
data:
  POPULACE_DATABASE_URL: <postgresql://user:password@host/database>
  POPULACE_TOKEN: <the Operator's token>
  POPULACE_SECRET_KEY: <the passphrase for stored secrets>
---
# What the fleet's files name as ${NAME} or in *_env keys. It is mounted as files, so a change needs no restart.
apiVersion: v1
kind: Secret
metadata:
  name: populace-keys
data:
  EXECUTOR_TOKEN: <any long random text>
  ANTHROPIC_API_KEY: <or your own provider's key>
