helper_sources += \
	helper/config/aws_config.c helper/config/aws_config.h \
	helper/config/configless.c helper/config/configless.h \
	helper/config/json.c helper/config/json.h \
	helper/config/private_dirs.c helper/config/private_dirs.h \
	helper/config/site.c helper/config/site.h \
	helper/config/store_config.c helper/config/store_config.h \
	helper/config/yaml_file.c helper/config/yaml_file.h
