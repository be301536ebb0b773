helper_sources += \
	helper/auth/aws_chain.c \
	helper/auth/aws_endpoint.c helper/auth/aws_endpoint.h \
	helper/auth/aws_services.c helper/auth/aws_services.h \
	helper/auth/aws_sso.c helper/auth/aws_sso.h \
	helper/auth/azure.c helper/auth/azure.h \
	helper/auth/azureml.c \
	helper/auth/credentials.c helper/auth/credentials.h \
	helper/auth/google.c \
	helper/auth/header_list.c helper/auth/header_list.h \
	helper/auth/hugging_face.c \
	helper/auth/jwt.c helper/auth/jwt.h \
	helper/auth/keyring.c helper/auth/keyring.h \
	helper/auth/shared_key.c helper/auth/shared_key.h \
	helper/auth/signing.c helper/auth/signing.h \
	helper/auth/sigv4.c helper/auth/sigv4.h \
	helper/auth/sources.c helper/auth/sources.h \
	helper/auth/token_request.c helper/auth/token_request.h
