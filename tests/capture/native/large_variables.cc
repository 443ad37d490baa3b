// Takes the recorder a while to search for pointers.
char large[256 << 20];
