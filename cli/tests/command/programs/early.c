// Starts HIP before any GPU code is registered, as a global object's constructor does.
int hipFree(void*);

__attribute__((constructor(101))) static void start(void) { hipFree(0); }
