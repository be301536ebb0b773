helper_sources += \
	helper/slurm/accounting.c helper/slurm/accounting.h \
	helper/slurm/job_nodes.c helper/slurm/job_nodes.h \
	helper/slurm/query.c helper/slurm/query.h \
	helper/slurm/requeue.c helper/slurm/requeue.h \
	helper/slurm/srun_watch.c helper/slurm/srun_watch.h \
	helper/slurm/step.c helper/slurm/step.h
