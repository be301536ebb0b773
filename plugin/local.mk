plugin_sources = \
	plugin/accounting.c plugin/accounting.h \
	plugin/as_user.c plugin/as_user.h \
	plugin/background.c plugin/background.h \
	plugin/batch.c plugin/batch.h \
	plugin/caches.c plugin/caches.h \
	plugin/comment.c plugin/comment.h \
	plugin/dispatch.c \
	plugin/epilog.c plugin/epilog.h \
	plugin/monitor.c plugin/monitor.h \
	plugin/record.c plugin/record.h \
	plugin/step.c plugin/step.h \
	plugin/submit.c plugin/submit.h \
	plugin/sweep.c plugin/sweep.h \
	plugin/system_log.c plugin/system_log.h
