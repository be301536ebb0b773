mount_sources = \
	helper/mount/block_space.c helper/mount/block_space.h \
	helper/mount/blocks.c helper/mount/blocks.h \
	helper/mount/fetch.c helper/mount/fetch.h \
	helper/mount/fingerprints.c helper/mount/fingerprints.h \
	helper/mount/killed_readers.c helper/mount/killed_readers.h \
	helper/mount/life.c helper/mount/life.h \
	helper/mount/lookups.c helper/mount/lookups.h \
	helper/mount/mount.c helper/mount/mount.h \
	helper/mount/names.c helper/mount/names.h \
	helper/mount/prefetch.c helper/mount/prefetch.h \
	helper/mount/protocol.h \
	helper/mount/read_ahead.c helper/mount/read_ahead.h \
	helper/mount/reads.c helper/mount/reads.h \
	helper/mount/root.c helper/mount/root.h \
	helper/mount/saved_listing.c helper/mount/saved_listing.h \
	helper/mount/session.c helper/mount/session.h \
	helper/mount/source.c helper/mount/source.h \
	helper/mount/tree.c helper/mount/tree.h \
	helper/mount/whole_check.c helper/mount/whole_check.h
