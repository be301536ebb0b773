helper_sources += \
	helper/stores/azure/blob_open.c \
	helper/stores/azure/blob_operations.c \
	helper/stores/azure/blob_protocol.c helper/stores/azure/blob_protocol.h \
	helper/stores/azure/blob_reply.c helper/stores/azure/blob_reply.h \
	helper/stores/get.c helper/stores/get.h \
	helper/stores/hub/hub.c \
	helper/stores/hub/hub_files.c helper/stores/hub/hub_files.h \
	helper/stores/hub/hub_reply.c helper/stores/hub/hub_reply.h \
	helper/stores/open.h \
	helper/stores/pins.c helper/stores/pins.h \
	helper/stores/registry.c helper/stores/registry.h \
	helper/stores/request.c helper/stores/request.h \
	helper/stores/s3/gcs_open.c \
	helper/stores/s3/s3_open.c \
	helper/stores/s3/s3_operations.c \
	helper/stores/s3/s3_protocol.c helper/stores/s3/s3_protocol.h \
	helper/stores/s3/s3_read.c helper/stores/s3/s3_read.h \
	helper/stores/s3/s3_reply.c helper/stores/s3/s3_reply.h \
	helper/stores/s3/s3_upload.c helper/stores/s3/s3_upload.h \
	helper/stores/spool/spool_index.c helper/stores/spool/spool_index.h \
	helper/stores/spool/spool_store.c \
	helper/stores/store.c helper/stores/store.h \
	helper/stores/store_options.c helper/stores/store_options.h \
	helper/stores/web/ftp.c \
	helper/stores/web/redirects.c helper/stores/web/redirects.h \
	helper/stores/web/web.c \
	helper/stores/web/web_page.c helper/stores/web/web_page.h
