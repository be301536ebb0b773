common_sources = \
	helper/common/audit.c helper/common/audit.h \
	helper/common/clock.c helper/common/clock.h \
	helper/common/error.c helper/common/error.h \
	helper/common/io.c helper/common/io.h \
	helper/common/lock.c helper/common/lock.h \
	helper/common/memory.c helper/common/memory.h \
	helper/common/message.c helper/common/message.h \
	helper/common/mount_points.c helper/common/mount_points.h \
	helper/common/path.c helper/common/path.h \
	helper/common/plugin_protocol.h \
	helper/common/process.c helper/common/process.h \
	helper/common/script_env.c helper/common/script_env.h \
	helper/common/settings.c helper/common/settings.h \
	helper/common/slurm/directives.c helper/common/slurm/directives.h \
	helper/common/slurm/slurm_command.c helper/common/slurm/slurm_command.h \
	helper/common/slurm/slurm_config.c helper/common/slurm/slurm_config.h \
	helper/common/space/disk_usage.h \
	helper/common/space/kept_protocol.h \
	helper/common/space/reservation.c helper/common/space/reservation.h \
	helper/common/space/space_manager.c helper/common/space/space_manager.h \
	helper/common/spelling.c helper/common/spelling.h \
	helper/common/text.c helper/common/text.h \
	helper/common/text_set.c helper/common/text_set.h \
	helper/common/trusted_path.c helper/common/trusted_path.h \
	helper/common/u64_map.c helper/common/u64_map.h \
	helper/common/units.c helper/common/units.h
