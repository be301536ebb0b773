helper_sources += \
	helper/rpc/control_socket.c helper/rpc/control_socket.h \
	helper/rpc/fanout.c helper/rpc/fanout.h \
	helper/rpc/follower.c helper/rpc/follower.h \
	helper/rpc/spawner.c helper/rpc/spawner.h \
	helper/rpc/supervisor.c helper/rpc/supervisor.h \
	helper/rpc/tls_channel.c helper/rpc/tls_channel.h
