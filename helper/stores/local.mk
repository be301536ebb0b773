helper_sources += \
	helper/stores/blob_open.c \
	helper/stores/blob_operations.c \
	helper/stores/blob_protocol.c helper/stores/blob_protocol.h \
	helper/stores/blob_reply.c helper/stores/blob_reply.h \
	helper/stores/ftp.c \
	helper/stores/gcs_open.c \
	helper/stores/get.c helper/stores/get.h \
	helper/stores/hub/hub.c \
	helper/stores/hub/hub_files.c helper/stores/hub/hub_files.h \
	helper/stores/hub/hub_reply.c helper/stores/hub/hub_reply.h \
	helper/stores/open.h \
	helper/stores/pins.c helper/stores/pins.h \
	helper/stores/redirects.c helper/stores/redirects.h \
	helper/stores/registry.c helper/stores/registry.h \
	helper/stores/request.c helper/stores/request.h \
	helper/stores/s3_open.c \
	helper/stores/s3_operations.c \
	helper/stores/s3_protocol.c helper/stores/s3_protocol.h \
	helper/stores/s3_read.c helper/stores/s3_read.h \
	helper/stores/s3_reply.c helper/stores/s3_reply.h \
	helper/stores/s3_upload.c helper/stores/s3_upload.h \
	helper/stores/store.c helper/stores/store.h \
	helper/stores/store_options.c helper/stores/store_options.h \
	helper/stores/web.c \
	helper/stores/web_page.c helper/stores/web_page.h
