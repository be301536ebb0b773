helper_sources += \
	helper/fs/acl.c helper/fs/acl.h \
	helper/fs/cache_path.c helper/fs/cache_path.h \
	helper/fs/digest.c helper/fs/digest.h \
	helper/fs/lease.c helper/fs/lease.h \
	helper/fs/link_text.c helper/fs/link_text.h \
	helper/fs/log_file.c helper/fs/log_file.h \
	helper/fs/mkdirs.c helper/fs/mkdirs.h \
	helper/fs/same_file.c helper/fs/same_file.h \
	helper/fs/tree.c helper/fs/tree.h \
	helper/fs/tree_usage.c helper/fs/tree_usage.h
