helper_sources += \
	helper/sharing/arrivals.c helper/sharing/arrivals.h \
	helper/sharing/arriving_file.h \
	helper/sharing/cached_files.c helper/sharing/cached_files.h \
	helper/sharing/holdings.c helper/sharing/holdings.h \
	helper/sharing/item_hooks.c helper/sharing/item_hooks.h \
	helper/sharing/layout.c helper/sharing/layout.h \
	helper/sharing/packed_file.c helper/sharing/packed_file.h \
	helper/sharing/peer.c helper/sharing/peer.h \
	helper/sharing/receive.c helper/sharing/receive.h \
	helper/sharing/serve.c helper/sharing/serve.h \
	helper/sharing/wire.c helper/sharing/wire.h
