helper_sources += \
	helper/cache/allowance.c helper/cache/allowance.h \
	helper/cache/keeper.c helper/cache/keeper.h \
	helper/cache/lookout.c helper/cache/lookout.h \
	helper/cache/shelf.c helper/cache/shelf.h \
	helper/cache/turn.c helper/cache/turn.h
