helper_sources += \
	helper/engine/archive/contents.c helper/engine/archive/contents.h \
	helper/engine/archive/decompress.c helper/engine/archive/decompress.h \
	helper/engine/archive/extract.c helper/engine/archive/extract.h \
	helper/engine/archive/extract_entry.c helper/engine/archive/extract_entry.h \
	helper/engine/archive/libarchive.c helper/engine/archive/libarchive.h \
	helper/engine/archive/pack.c helper/engine/archive/pack.h \
	helper/engine/archive/write_batch.c helper/engine/archive/write_batch.h \
	helper/engine/archive/zip_end.c helper/engine/archive/zip_end.h \
	helper/engine/directory.c helper/engine/directory.h \
	helper/engine/dispatch.c helper/engine/dispatch.h \
	helper/engine/endpoint_kinds.c helper/engine/endpoint_kinds.h \
	helper/engine/engine.c helper/engine/engine.h \
	helper/engine/lifecycle.c helper/engine/lifecycle.h \
	helper/engine/move/copy.c helper/engine/move/copy.h \
	helper/engine/move/download.c helper/engine/move/download.h \
	helper/engine/move/stream_reader.c helper/engine/move/stream_reader.h \
	helper/engine/move/stream_writer.c helper/engine/move/stream_writer.h \
	helper/engine/move/to_receiver.c helper/engine/move/to_receiver.h \
	helper/engine/move/upload.c helper/engine/move/upload.h \
	helper/engine/move/verifier.c helper/engine/move/verifier.h \
	helper/engine/move/whole_object.c helper/engine/move/whole_object.h \
	helper/engine/source/from_manifest.c helper/engine/source/from_manifest.h \
	helper/engine/source/from_saved.c helper/engine/source/from_saved.h \
	helper/engine/source/links.c helper/engine/source/links.h \
	helper/engine/source/listing.c helper/engine/source/listing.h \
	helper/engine/source/listing_ranges.c helper/engine/source/listing_ranges.h \
	helper/engine/source/vanished.c helper/engine/source/vanished.h \
	helper/engine/source/walk.c helper/engine/source/walk.h \
	helper/engine/stall.c helper/engine/stall.h \
	helper/engine/target/atomic_write.c helper/engine/target/atomic_write.h \
	helper/engine/target/modes.c helper/engine/target/modes.h \
	helper/engine/target/publish.c helper/engine/target/publish.h \
	helper/engine/target/sync_batch.c helper/engine/target/sync_batch.h \
	helper/engine/target/target_tree.c helper/engine/target/target_tree.h \
	helper/engine/target/temporary_key.c helper/engine/target/temporary_key.h \
	helper/engine/target_ops.c helper/engine/target_ops.h \
	helper/engine/transfer/active.c helper/engine/transfer/active.h \
	helper/engine/transfer/context.h \
	helper/engine/transfer/endpoints.h \
	helper/engine/transfer/item.c helper/engine/transfer/item.h \
	helper/engine/transfer/item_space.c helper/engine/transfer/item_space.h \
	helper/engine/transfer/manifest.c helper/engine/transfer/manifest.h \
	helper/engine/transfer/parts.c helper/engine/transfer/parts.h \
	helper/engine/transfer/peer_hooks.h \
	helper/engine/transfer/progress.c helper/engine/transfer/progress.h \
	helper/engine/transfer/range_reader.c helper/engine/transfer/range_reader.h \
	helper/engine/transfer/retry.c helper/engine/transfer/retry.h \
	helper/engine/transfer/transfer.h \
	helper/engine/workers/alarm.c helper/engine/workers/alarm.h \
	helper/engine/workers/awake_clock.c helper/engine/workers/awake_clock.h \
	helper/engine/workers/log_writer.c helper/engine/workers/log_writer.h \
	helper/engine/workers/pool.c helper/engine/workers/pool.h \
	helper/engine/workers/priority.c helper/engine/workers/priority.h \
	helper/engine/workers/probe.c helper/engine/workers/probe.h \
	helper/engine/workers/side_thread.c helper/engine/workers/side_thread.h \
	helper/engine/workers/stuck_threads.c helper/engine/workers/stuck_threads.h \
	helper/engine/workers/throttle.c helper/engine/workers/throttle.h
