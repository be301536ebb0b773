helper_sources += \
	helper/slurm/accounting.c helper/slurm/accounting.h \
	helper/slurm/job_nodes.c helper/slurm/job_nodes.h \
	helper/slurm/query.c helper/slurm/query.h \
	helper/slurm/requeue.c helper/slurm/requeue.h \
	helper/slurm/sbatch_call.c helper/slurm/sbatch_call.h \
	helper/slurm/sbatch_run.c helper/slurm/sbatch_run.h \
	helper/slurm/sbatch_table.c helper/slurm/sbatch_table.h \
	helper/slurm/sbatch_words.c helper/slurm/sbatch_words.h \
	helper/slurm/srun_watch.c helper/slurm/srun_watch.h \
	helper/slurm/step.c helper/slurm/step.h \
	helper/slurm/via_jobs.c helper/slurm/via_jobs.h
