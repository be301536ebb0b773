helper_sources += \
	helper/net/base64.c helper/net/base64.h \
	helper/net/ca_store.c helper/net/ca_store.h \
	helper/net/call.c helper/net/call.h \
	helper/net/checksum.c helper/net/checksum.h \
	helper/net/connection.c helper/net/connection.h \
	helper/net/connection_pool.c helper/net/connection_pool.h \
	helper/net/crc64.c helper/net/crc64.h \
	helper/net/drive.c helper/net/drive.h \
	helper/net/http.c helper/net/http.h \
	helper/net/http_response.c helper/net/http_response.h \
	helper/net/md5_lanes.c helper/net/md5_lanes.h \
	helper/net/netrc.c helper/net/netrc.h \
	helper/net/pause.c helper/net/pause.h \
	helper/net/server.c helper/net/server.h \
	helper/net/site_limits.c helper/net/site_limits.h \
	helper/net/tls_record.h \
	helper/net/xml.c helper/net/xml.h
