helper_sources += \
	helper/cli/arguments.c helper/cli/arguments.h \
	helper/cli/cache.c \
	helper/cli/commands.h \
	helper/cli/config.c \
	helper/cli/cp.c \
	helper/cli/exec.c \
	helper/cli/help.c helper/cli/help.h \
	helper/cli/in_job.c \
	helper/cli/installation.c helper/cli/installation.h \
	helper/cli/internal/agent.c \
	helper/cli/internal/enter.c \
	helper/cli/internal/epilog.c \
	helper/cli/internal/filling.c \
	helper/cli/internal/plan.c \
	helper/cli/internal/via_jobs.c \
	helper/cli/ls.c \
	helper/cli/operands.c helper/cli/operands.h \
	helper/cli/plan_checks.c helper/cli/plan_checks.h \
	helper/cli/recover.c \
	helper/cli/report/report.c \
	helper/cli/report/report_live.c helper/cli/report/report_live.h \
	helper/cli/report/report_via.c helper/cli/report/report_via.h \
	helper/cli/run.c \
	helper/cli/scratch.c \
	helper/cli/scratch_user.c helper/cli/scratch_user.h \
	helper/cli/submit/submission.c helper/cli/submit/submission.h \
	helper/cli/submit/submit.c \
	helper/cli/submit/submit_checks.c helper/cli/submit/submit_checks.h \
	helper/cli/submit/via_options.c helper/cli/submit/via_options.h \
	helper/cli/submit/via_submit.c helper/cli/submit/via_submit.h \
	helper/cli/via_recover.c helper/cli/via_recover.h
