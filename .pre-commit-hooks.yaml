- id: hpcsubmit
  name: hpcsubmit lint
  description: Check what WDL tasks ask of the cluster, their images and the engine.
  entry: hpcsubmit lint
  language: python
  files: (\.wdl|\.toml|\.conf|\.cfg|\.json|hpcsubmit\.lock)$
  # A change to a task shows in the workflows that call it, so everything is checked. What is unchanged is cached.
  pass_filenames: false

- id: hpcsubmit-scripts
  name: hpcsubmit lint (job scripts)
  description: Check the directives of hand-written job scripts.
  entry: hpcsubmit lint
  language: python
  files: \.(sbatch|slurm|pbs|qsub|sge|bsub|lsf)$
