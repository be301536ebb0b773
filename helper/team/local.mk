helper_sources += \
	helper/team/follower.c helper/team/follower.h \
	helper/team/launcher.c helper/team/launcher.h \
	helper/team/link.c helper/team/link.h \
	helper/team/porter.c helper/team/porter.h \
	helper/team/team.c helper/team/team.h
