helper_sources += \
	helper/net/base64.c helper/net/base64.h \
	helper/net/checksum.c helper/net/checksum.h \
	helper/net/connection.c helper/net/connection.h \
	helper/net/connection_pool.c helper/net/connection_pool.h \
	helper/net/crc64.c helper/net/crc64.h \
	helper/net/http.c helper/net/http.h helper/net/http_response.c \
	helper/net/rails.c helper/net/rails.h \
	helper/net/server.c helper/net/server.h \
	helper/net/trust.c helper/net/trust.h \
	helper/net/xml.c helper/net/xml.h
