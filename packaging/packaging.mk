.PHONY: dist android ohos targets

dist: all
	+packaging/dist $(VERSION) '$(BUILD)/dist'

android:
	+packaging/mobile android '$(NDK)' $(VERSION) '$(BUILD)/android'

ohos:
	+packaging/mobile ohos '$(SDK)' $(VERSION) '$(BUILD)/ohos'

targets:
	+tools/build-targets
