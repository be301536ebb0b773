helper_sources += \
	helper/cache/cache_dir.c helper/cache/cache_dir.h \
	helper/cache/cache_hooks.c helper/cache/cache_hooks.h \
	helper/cache/disk_watcher.c helper/cache/disk_watcher.h \
	helper/cache/fetch_lock.c helper/cache/fetch_lock.h \
	helper/cache/reservation_client.c helper/cache/reservation_client.h \
	helper/cache/space_wait.c helper/cache/space_wait.h \
	helper/cache/tree_entry.c helper/cache/tree_entry.h \
	helper/cache/tree_seal.c helper/cache/tree_seal.h
