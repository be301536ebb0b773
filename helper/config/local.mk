helper_sources += \
	helper/config/aws_config.c helper/config/aws_config.h \
	helper/config/json.c helper/config/json.h \
	helper/config/site.c helper/config/site.h \
	helper/config/store_config.c helper/config/store_config.h \
	helper/config/yaml_file.c helper/config/yaml_file.h
