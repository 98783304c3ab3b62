/* The library's version. The build and the wheel both read it from here. */
#ifndef STEPWATCH_VERSION_H
#define STEPWATCH_VERSION_H

#define STEPWATCH_VERSION "0.2.0"

#endif
