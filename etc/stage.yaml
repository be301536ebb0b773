# Store settings per URL prefix; stage.yaml(5) lists the keys. A site's copy goes beside
# plugstack.conf, a user's in ~/.config/slurm-stage/. For each key, the longest prefix wins.

s3://:
  endpoint: https://s3.example.org
  addressing: path

s3://archive/:
  storage-class: GLACIER
  encryption: AES256

s3://open-data/:
  endpoint: https://s3.us-east-1.amazonaws.com
  anonymous: true

gs://shared-genomes/:
  billing-project: my-lab

az://results/:
  account: mylab

https://data.example.org/:
  token-file: ~/.config/example/token
