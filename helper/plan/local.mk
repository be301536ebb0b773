helper_sources += \
	helper/plan/directives.c helper/plan/directives.h \
	helper/plan/glob.c helper/plan/glob.h \
	helper/plan/location.c helper/plan/location.h \
	helper/plan/pattern.c helper/plan/pattern.h \
	helper/plan/plan.c helper/plan/plan.h \
	helper/plan/plan_json.c helper/plan/plan_json.h \
	helper/plan/route.c helper/plan/route.h \
	helper/plan/rule.c helper/plan/rule.h \
	helper/plan/rule_text.c helper/plan/rule_text.h \
	helper/plan/selection.c helper/plan/selection.h \
	helper/plan/sheet.c helper/plan/sheet.h \
	helper/plan/stage_file.c helper/plan/stage_file.h \
	helper/plan/table.c helper/plan/table.h \
	helper/plan/tasks.c helper/plan/tasks.h \
	helper/plan/url.c helper/plan/url.h
