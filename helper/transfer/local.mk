helper_sources += \
	helper/transfer/copy.c helper/transfer/copy.h \
	helper/transfer/decoder.c helper/transfer/decoder.h \
	helper/transfer/directories.c helper/transfer/directories.h \
	helper/transfer/download.c helper/transfer/download.h \
	helper/transfer/engine.c helper/transfer/engine.h \
	helper/transfer/extract.c helper/transfer/extract.h \
	helper/transfer/flow.c helper/transfer/flow.h \
	helper/transfer/item.c helper/transfer/item.h \
	helper/transfer/item_room.c helper/transfer/item_room.h \
	helper/transfer/landing.c helper/transfer/landing.h \
	helper/transfer/libarchive.c helper/transfer/libarchive.h \
	helper/transfer/listing.c helper/transfer/listing.h \
	helper/transfer/listing_ranges.c helper/transfer/listing_ranges.h \
	helper/transfer/outlet.c helper/transfer/outlet.h \
	helper/transfer/pack.c helper/transfer/pack.h \
	helper/transfer/parts.c helper/transfer/parts.h \
	helper/transfer/pool.c helper/transfer/pool.h \
	helper/transfer/probe.c helper/transfer/probe.h \
	helper/transfer/progress.c helper/transfer/progress.h \
	helper/transfer/retry.c helper/transfer/retry.h \
	helper/transfer/roster.c helper/transfer/roster.h \
	helper/transfer/stream.c helper/transfer/stream.h \
	helper/transfer/transfer.h \
	helper/transfer/twin.c helper/transfer/twin.h \
	helper/transfer/upload.c helper/transfer/upload.h \
	helper/transfer/verifier.c helper/transfer/verifier.h \
	helper/transfer/walk.c helper/transfer/walk.h
