/* `hipsan cc` includes this in every file, for compiler caches. They cannot see what it adds to a
 * command. The name __TIME__ makes ccache run the preprocessor, whose output then has a digest of all
 * that. Where ccache is told to overlook that name, it compares these two files instead. */
#ifdef __HIPSAN_DIGEST__
#line 1 __HIPSAN_COMMAND__
#line 1 __HIPSAN_PLUGIN__
#line 1 __HIPSAN_DIGEST__
#endif
