# GB200 nodes under Slurm and pyxis, in an image that is built on a node when first needed.
launcher: slurm
partition: null   # null: SBATCH_PARTITION, or else the site's default
account: null     # null: SBATCH_ACCOUNT, or else the user's default
time: null        # null: four hours, or the site's limit if that is shorter
gpus_per_job: null   # null: one, or all of a node where the site hands out only whole ones
max_jobs: 8
device: gb200
image: auto
