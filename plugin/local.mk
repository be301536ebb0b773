plugin_sources = \
	plugin/as_user.c plugin/as_user.h \
	plugin/background.c plugin/background.h \
	plugin/batch.c plugin/batch.h \
	plugin/space.c plugin/space.h \
	plugin/comment.c plugin/comment.h \
	plugin/dispatch.c \
	plugin/epilog.c plugin/epilog.h \
	plugin/cleanup.c plugin/cleanup.h \
	plugin/kept.c plugin/kept.h \
	plugin/disk_level.c plugin/disk_level.h \
	plugin/filler.c plugin/filler.h \
	plugin/guard.c plugin/guard.h \
	plugin/job_processes.c plugin/job_processes.h \
	plugin/listing.c plugin/listing.h \
	plugin/unplanned.c plugin/unplanned.h \
	plugin/spare.c plugin/spare.h \
	plugin/monitor.c plugin/monitor.h \
	plugin/record.c plugin/record.h \
	plugin/step.c plugin/step.h \
	plugin/step_directory.c plugin/step_directory.h \
	plugin/submit.c plugin/submit.h \
	plugin/sweep.c plugin/sweep.h \
	plugin/system_log.c plugin/system_log.h

AM_CPPFLAGS += -DFILE_TOKEN_PATH='"$(pkglibexecdir)/file-token"'

if PLUGIN
pkglibexec_PROGRAMS = file-token
file_token_SOURCES = plugin/accounting_update.c helper/common/audit.c helper/common/clock.c \
	helper/common/error.c helper/common/io.c helper/common/memory.c helper/common/path.c \
	helper/common/slurm/slurm_config.c helper/common/text.c helper/common/units.c
file_token_LDADD = $(SLURM_LIBS) -lslurm
endif
