# Slurm jobs that run the submitter's own Python, unless an image is named.
launcher: slurm
partition: null   # null: SBATCH_PARTITION, or else the site's default
account: null     # null: SBATCH_ACCOUNT, or else the user's default
time: null        # null: four hours, or the site's limit if that is shorter
gpus_per_job: null
max_jobs: 8
image: null
