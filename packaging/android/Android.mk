# For ndk-build: include this file, and add perfev to LOCAL_SHARED_LIBRARIES, or perfev_static to
# LOCAL_STATIC_LIBRARIES. The platform's build, which sets no NDK_ROOT, has Android.bp instead.
ifdef NDK_ROOT
LOCAL_PATH := $(call my-dir)

include $(CLEAR_VARS)
LOCAL_MODULE := perfev
LOCAL_SRC_FILES := prefab/modules/perfev/libs/android.$(TARGET_ARCH_ABI)/libperfev.so
LOCAL_EXPORT_C_INCLUDES := $(LOCAL_PATH)/prefab/modules/perfev/include
include $(PREBUILT_SHARED_LIBRARY)

include $(CLEAR_VARS)
LOCAL_MODULE := perfev_static
LOCAL_SRC_FILES := prefab/modules/perfev_static/libs/android.$(TARGET_ARCH_ABI)/libperfev.a
LOCAL_EXPORT_C_INCLUDES := $(LOCAL_PATH)/prefab/modules/perfev_static/include
LOCAL_EXPORT_LDLIBS := -lm -ldl
include $(PREBUILT_STATIC_LIBRARY)
endif
