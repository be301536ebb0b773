AC_INIT([slurm-stage], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])

PKG_CHECK_MODULES([HELPER],
  [libcurl >= 7.76 openssl >= 3.0 expat json-c >= 0.14 yaml-0.1 libisal zlib])
# libarchive is loaded on demand, so only its headers are used here.
PKG_CHECK_MODULES([LIBARCHIVE], [libarchive >= 3.4])
HELPER_CFLAGS="$HELPER_CFLAGS $LIBARCHIVE_CFLAGS"
AC_SEARCH_LIBS([dlopen], [dl])
AC_CHECK_LIB([csv], [csv_parse], [HELPER_LIBS="$HELPER_LIBS -lcsv"], [AC_MSG_ERROR([libcsv is needed])])
PKG_CHECK_MODULES([FUSE], [fuse3 >= 3.7], [have_fuse=yes],
  [have_fuse=no; AC_MSG_WARN([no libfuse 3: jobs that ask for 'mount' will fail])])
AM_CONDITIONAL([HAVE_FUSE], [test "$have_fuse" = yes])
AC_PATH_PROG([FUSERMOUNT], [fusermount3], [/usr/bin/fusermount3], [/usr/bin:/bin:/usr/local/bin])
AC_CHECK_FUNC([res_nsearch], [], [HELPER_LIBS="$HELPER_LIBS -lresolv"])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_WITH([slurm],
  [AS_HELP_STRING([--with-slurm=PREFIX], [where Slurm is installed @<:@/usr@:>@])],
  [], [with_slurm=/usr])
AS_CASE([$with_slurm], [/*], [], [with_slurm=/usr])
AC_ARG_WITH([slurm-confdir],
  [AS_HELP_STRING([--with-slurm-confdir=DIR], [where slurm.conf is @<:@/etc/slurm@:>@])],
  [], [with_slurm_confdir=/etc/slurm])
AC_SUBST([SLURM_PREFIX], [$with_slurm])
AC_SUBST([SLURM_CONFDIR], [$with_slurm_confdir])

AC_ARG_ENABLE([plugin],
  [AS_HELP_STRING([--disable-plugin], [build only sstage, which needs no Slurm headers])],
  [], [enable_plugin=yes])
AS_IF([test "$enable_plugin" = yes], [
  AS_IF([test "$with_slurm" != /usr], [
    CPPFLAGS="$CPPFLAGS -isystem $with_slurm/include"
    slurm_libdir=$with_slurm/lib
    AS_IF([test -e "$with_slurm/lib64/libslurm.so"], [slurm_libdir=$with_slurm/lib64])
    AC_SUBST([SLURM_LIBS], ["-L$slurm_libdir -R $slurm_libdir"])
  ])
  AC_CHECK_HEADER([slurm/spank.h], [],
    [AC_MSG_ERROR([no slurm/spank.h: install Slurm's headers, or use --with-slurm or --disable-plugin])])
])
AM_CONDITIONAL([PLUGIN], [test "$enable_plugin" = yes])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers@<:@=LIST@:>@],
    [for tests: build the helper with -fsanitize=LIST, such as thread @<:@address,undefined@:>@])],
  [], [enable_sanitizers=no])
AS_CASE([$enable_sanitizers], [yes], [enable_sanitizers=address,undefined])
AS_IF([test "$enable_sanitizers" != no],
  [SANITIZE="-O1 -fsanitize=$enable_sanitizers -fno-sanitize-recover=all -fno-omit-frame-pointer"
   SANITIZE="$SANITIZE -U_FORTIFY_SOURCE" # Fortified calls would bypass their checks.
  ])
AC_SUBST([SANITIZE])
# The tests start the helper thousands of times. Linked so, it has far less to relocate as it
# starts, and to search for pointers as it exits. Clang links its sanitizers statically anyway.
AS_IF([test "$enable_sanitizers" = address,undefined && ! $CC --version | grep -q clang],
  [AC_SUBST([SANITIZE_LDFLAGS], ["-no-pie -static-libasan -static-libubsan"])])

# A distribution's own level stands.
AS_CASE(["$CPPFLAGS $CFLAGS"], [*_FORTIFY_SOURCE*], [],
  [AC_SUBST([FORTIFY], ["-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2"])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR=-Werror])
AC_SUBST([WERROR])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
