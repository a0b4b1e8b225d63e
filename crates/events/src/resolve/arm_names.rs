//! The event numbers of Arm's PMU architecture: by Arm's mnemonics, and by the `raw-` names of hiperf and simpleperf.

const PREFIX: &str = "raw-";

/// The event number for a name such as `raw-l1d-cache`, in any letter case.
pub fn number(name: &str) -> Option<u64> {
    let (prefix, mnemonic) = name.split_at_checked(PREFIX.len())?;
    if !prefix.eq_ignore_ascii_case(PREFIX) {
        return None;
    }
    let hiperfs = HIPERF_SPELLINGS.iter().find(|(known, _)| known.eq_ignore_ascii_case(mnemonic));
    plain_number(&mnemonic.replace('-', "_")).or(hiperfs.map(|&(_, number)| number))
}

/// The event number for a mnemonic such as `l1d_cache`, in any letter case.
pub fn plain_number(name: &str) -> Option<u64> {
    mnemonics().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, number)| number)
}

/// Every `raw-` name.
pub fn all() -> impl Iterator<Item = String> {
    let names = mnemonics().chain(HIPERF_SPELLINGS.iter().copied());
    names.map(|(mnemonic, _)| format!("{PREFIX}{}", mnemonic.replace('_', "-")))
}

/// Every mnemonic.
pub fn plain_names() -> impl Iterator<Item = String> {
    mnemonics().map(|(mnemonic, _)| mnemonic.to_owned())
}

fn mnemonics() -> impl Iterator<Item = (&'static str, u64)> {
    MNEMONICS.iter().flat_map(|&(first, names)| names.split(' ').zip(first..))
}

/// A number, and the mnemonics of the events from there on.
const MNEMONICS: &[(u64, &str)] = &[
    (0x00, "sw_incr l1i_cache_refill l1i_tlb_refill l1d_cache_refill l1d_cache l1d_tlb_refill ld_retired"),
    (0x07, "st_retired inst_retired exc_taken exc_return cid_write_retired pc_write_retired"),
    (0x0d, "br_immed_retired br_return_retired unaligned_ldst_retired br_mis_pred cpu_cycles br_pred"),
    (0x13, "mem_access l1i_cache l1d_cache_wb l2d_cache l2d_cache_refill l2d_cache_wb bus_access"),
    (0x1a, "memory_error inst_spec ttbr_write_retired bus_cycles chain l1d_cache_allocate"),
    (0x20, "l2d_cache_allocate br_retired br_mis_pred_retired stall_frontend stall_backend l1d_tlb"),
    (0x26, "l1i_tlb l2i_cache l2i_cache_refill l3d_cache_allocate l3d_cache_refill l3d_cache"),
    (0x2c, "l3d_cache_wb l2d_tlb_refill l2i_tlb_refill l2d_tlb l2i_tlb remote_access ll_cache"),
    (0x33, "ll_cache_miss dtlb_walk itlb_walk ll_cache_rd ll_cache_miss_rd remote_access_rd"),
    (0x39, "l1d_cache_lmiss_rd op_retired op_spec stall stall_slot_backend stall_slot_frontend"),
    (0x3f, "stall_slot l1d_cache_rd l1d_cache_wr l1d_cache_refill_rd l1d_cache_refill_wr"),
    (0x44, "l1d_cache_refill_inner l1d_cache_refill_outer l1d_cache_wb_victim l1d_cache_wb_clean"),
    (0x48, "l1d_cache_inval"),
    (0x4c, "l1d_tlb_refill_rd l1d_tlb_refill_wr l1d_tlb_rd l1d_tlb_wr l2d_cache_rd l2d_cache_wr"),
    (0x52, "l2d_cache_refill_rd l2d_cache_refill_wr"),
    (0x56, "l2d_cache_wb_victim l2d_cache_wb_clean l2d_cache_inval"),
    (0x5c, "l2d_tlb_refill_rd l2d_tlb_refill_wr l2d_tlb_rd l2d_tlb_wr bus_access_rd bus_access_wr"),
    (0x62, "bus_access_shared bus_access_not_shared bus_access_normal bus_access_periph mem_access_rd"),
    (0x67, "mem_access_wr unaligned_ld_spec unaligned_st_spec unaligned_ldst_spec"),
    (0x6c, "ldrex_spec strex_pass_spec strex_fail_spec strex_spec ld_spec st_spec ldst_spec dp_spec"),
    (0x74, "ase_spec vfp_spec pc_write_spec crypto_spec br_immed_spec br_return_spec br_indirect_spec"),
    (0x7c, "isb_spec dsb_spec dmb_spec"),
    (0x81, "exc_undef exc_svc exc_pabort exc_dabort"),
    (0x86, "exc_irq exc_fiq exc_smc"),
    (0x8a, "exc_hvc exc_trap_pabort exc_trap_dabort exc_trap_other exc_trap_irq exc_trap_fiq rc_ld_spec"),
    (0x91, "rc_st_spec"),
    (0xa0, "l3d_cache_rd l3d_cache_wr l3d_cache_refill_rd l3d_cache_refill_wr"),
    (0xa6, "l3d_cache_wb_victim l3d_cache_wb_clean l3d_cache_inval"),
    (0x4000, "sample_pop sample_feed sample_filtrate sample_collision cnt_cycles stall_backend_mem"),
    (0x4006, "l1i_cache_lmiss"),
    (0x4009, "l2d_cache_lmiss_rd l2i_cache_lmiss l3d_cache_lmiss_rd trb_wrap pmu_ovfs trb_trig pmu_hovfs"),
    (0x4010, "trcextout0 trcextout1 trcextout2 trcextout3"),
    (0x4018, "cti_trigout4 cti_trigout5 cti_trigout6 cti_trigout7"),
    (0x4020, "ldst_align_lat ld_align_lat st_align_lat"),
    (0x4024, "mem_access_checked mem_access_checked_rd mem_access_checked_wr"),
    (0x8000, "simd_inst_retired ase_inst_retired sve_inst_retired ase_sve_inst_retired simd_inst_spec"),
    (0x8005, "ase_inst_spec sve_inst_spec ase_sve_inst_spec uop_spec ase_uop_spec sve_uop_spec"),
    (0x800b, "ase_sve_uop_spec simd_uop_spec"),
    (0x800e, "sve_math_spec"),
    (0x8010, "fp_spec ase_fp_spec sve_fp_spec ase_sve_fp_spec fp_hp_spec ase_fp_hp_spec sve_fp_hp_spec"),
    (0x8017, "ase_sve_fp_hp_spec fp_sp_spec ase_fp_sp_spec sve_fp_sp_spec ase_sve_fp_sp_spec fp_dp_spec"),
    (0x801d, "ase_fp_dp_spec sve_fp_dp_spec ase_sve_fp_dp_spec fp_div_spec ase_fp_div_spec sve_fp_div_spec"),
    (0x8023, "ase_sve_fp_div_spec fp_sqrt_spec ase_fp_sqrt_spec sve_fp_sqrt_spec ase_sve_fp_sqrt_spec"),
    (0x8028, "fp_fma_spec ase_fp_fma_spec sve_fp_fma_spec ase_sve_fp_fma_spec fp_mul_spec ase_fp_mul_spec"),
    (0x802e, "sve_fp_mul_spec ase_sve_fp_mul_spec fp_addsub_spec ase_fp_addsub_spec sve_fp_addsub_spec"),
    (0x8033, "ase_sve_fp_addsub_spec fp_recpe_spec ase_fp_recpe_spec sve_fp_recpe_spec"),
    (0x8037, "ase_sve_fp_recpe_spec fp_cvt_spec ase_fp_cvt_spec sve_fp_cvt_spec ase_sve_fp_cvt_spec"),
    (0x803c, "sve_fp_areduce_spec ase_fp_preduce_spec sve_fp_vreduce_spec ase_sve_fp_vreduce_spec int_spec"),
    (0x8041, "ase_int_spec sve_int_spec ase_sve_int_spec int_div_spec int_div64_spec sve_int_div_spec"),
    (0x8047, "sve_int_div64_spec int_mul_spec ase_int_mul_spec sve_int_mul_spec ase_sve_int_mul_spec"),
    (0x804c, "int_mul64_spec sve_int_mul64_spec int_mulh64_spec sve_int_mulh64_spec"),
    (0x8058, "nonfp_spec ase_nonfp_spec sve_nonfp_spec ase_sve_nonfp_spec"),
    (0x805d, "ase_int_vreduce_spec sve_int_vreduce_spec ase_sve_int_vreduce_spec sve_perm_spec"),
    (0x8061, "sve_perm_igranule_spec sve_perm_xgranule_spec sve_perm_variable_spec sve_xpipe_spec"),
    (0x8065, "sve_xpipe_z2r_spec sve_xpipe_r2z_spec sve_pgen_nvec_spec sve_pgen_spec sve_pgen_flg_spec"),
    (0x806a, "sve_pgen_cmp_spec sve_pgen_fcm_spec sve_pgen_logic_spec sve_pperm_spec sve_pscan_spec"),
    (0x806f, "sve_pcnt_spec sve_ploop_while_spec sve_ploop_test_spec sve_ploop_elts_spec"),
    (0x8073, "sve_ploop_term_spec sve_pred_spec sve_pred_empty_spec sve_pred_full_spec"),
    (0x8077, "sve_pred_partial_spec sve_unpred_spec sve_pred_not_full_spec"),
    (0x807c, "sve_movprfx_spec sve_movprfx_z_spec sve_movprfx_m_spec sve_movprfx_u_spec sve_ldst_spec"),
    (0x8081, "sve_ld_spec sve_st_spec sve_prf_spec ase_sve_ldst_spec ase_sve_ld_spec ase_sve_st_spec"),
    (0x8087, "prf_spec base_ldst_reg_spec base_ld_reg_spec base_st_reg_spec base_prf_spec"),
    (0x808c, "fpase_ldst_reg_spec fpase_ld_reg_spec fpase_st_reg_spec"),
    (0x8090, "sve_ldst_reg_spec sve_ldr_reg_spec sve_str_reg_spec"),
    (0x8094, "sve_ldst_preg_spec sve_ldr_preg_spec sve_str_preg_spec"),
    (0x8098, "sve_ldst_zreg_spec sve_ldr_zreg_spec sve_str_zreg_spec"),
    (0x809c, "sve_ldst_contig_spec sve_ld_contig_spec sve_st_contig_spec sve_prf_contig_spec"),
    (0x80a0, "sve_ldstnt_contig_spec sve_ldnt_contig_spec sve_stnt_contig_spec"),
    (0x80a4, "ase_sve_ldst_multi_spec ase_sve_ld_multi_spec ase_sve_st_multi_spec"),
    (0x80a8, "sve_ldst_multi_spec sve_ld_multi_spec sve_st_multi_spec"),
    (0x80ac, "sve_ldst_noncontig_spec sve_ld_gather_spec sve_st_scatter_spec sve_prf_gather_spec"),
    (0x80b0, "sve_ldst64_noncontig_spec sve_ld64_gather_spec sve_st64_scatter_spec sve_prf64_gather_spec"),
    (0x80b4, "ase_sve_unaligned_ldst_spec ase_sve_unaligned_ld_spec ase_sve_unaligned_st_spec"),
    (0x80b8, "ase_sve_unaligned_contig_ldst_spec ase_sve_unaligned_contig_ld_spec"),
    (0x80ba, "ase_sve_unaligned_contig_st_spec"),
    (0x80bc, "sve_ldff_spec sve_ldff_fault_spec"),
    (0x80c0, "fp_scale_ops_spec fp_fixed_ops_spec fp_hp_scale_ops_spec fp_hp_fixed_ops_spec"),
    (0x80c4, "fp_sp_scale_ops_spec fp_sp_fixed_ops_spec fp_dp_scale_ops_spec fp_dp_fixed_ops_spec"),
    (0x80c8, "int_scale_ops_spec int_fixed_ops_spec ldst_scale_ops_spec ldst_fixed_ops_spec"),
    (0x80cc, "ld_scale_ops_spec ld_fixed_ops_spec st_scale_ops_spec st_fixed_ops_spec"),
    (0x80da, "ldst_scale_bytes_spec ldst_fixed_bytes_spec ld_scale_bytes_spec ld_fixed_bytes_spec"),
    (0x80de, "st_scale_bytes_spec st_fixed_bytes_spec"),
    (0x80e1, "ase_int8_spec sve_int8_spec ase_sve_int8_spec"),
    (0x80e5, "ase_int16_spec sve_int16_spec ase_sve_int16_spec"),
    (0x80e9, "ase_int32_spec sve_int32_spec ase_sve_int32_spec"),
    (0x80ed, "ase_int64_spec sve_int64_spec ase_sve_int64_spec"),
    (0x80f1, "ase_fp_dot_spec sve_fp_dot_spec ase_sve_fp_dot_spec"),
    (0x80f5, "ase_fp_mmla_spec sve_fp_mmla_spec ase_sve_fp_mmla_spec"),
    (0x80f9, "ase_int_dot_spec sve_int_dot_spec ase_sve_int_dot_spec"),
    (0x80fd, "ase_int_mmla_spec sve_int_mmla_spec ase_sve_int_mmla_spec"),
    (0x8107, "br_skip_retired br_immed_taken_retired br_immed_skip_retired br_ind_taken_retired"),
    (0x810b, "br_ind_skip_retired br_indnr_taken_retired br_indnr_skip_retired br_return_any_retired"),
    (0x810f, "br_return_skip_retired br_immed_pred_retired br_immed_mis_pred_retired br_ind_pred_retired"),
    (0x8113, "br_ind_mis_pred_retired br_return_pred_retired br_return_mis_pred_retired"),
    (0x8116, "br_indnr_pred_retired br_indnr_mis_pred_retired br_taken_pred_retired"),
    (0x8119, "br_taken_mis_pred_retired br_skip_pred_retired br_skip_mis_pred_retired br_pred_retired"),
    (0x811d, "br_ind_retired br_indnr_retired brb_filtrate inst_fetch_percyc mem_access_rd_percyc"),
    (0x8122, "mem_access_wr_percyc mem_access_percyc inst_fetch"),
    (0x8128, "dtlb_walk_percyc itlb_walk_percyc sample_feed_br sample_feed_ld sample_feed_st"),
    (0x812d, "sample_feed_op sample_feed_event sample_feed_lat l1d_tlb_rw l1i_tlb_rd l1d_tlb_prfm"),
    (0x8133, "l1i_tlb_prfm dtlb_hwupd itlb_hwupd dtlb_step itlb_step dtlb_walk_large itlb_walk_large"),
    (0x813a, "dtlb_walk_small itlb_walk_small dtlb_walk_rw itlb_walk_rd dtlb_walk_prfm itlb_walk_prfm"),
    (0x8140, "l1d_cache_rw l1i_cache_rd l1d_cache_prfm l1i_cache_prfm l1d_cache_miss l1i_cache_hwprf"),
    (0x8146, "l1d_cache_refill_prfm l1i_cache_refill_prfm l2d_cache_rw l2i_cache_rd l2d_cache_prfm"),
    (0x814b, "l2i_cache_prfm l2d_cache_miss l2i_cache_hwprf l2d_cache_refill_prfm l2i_cache_refill_prfm"),
    (0x8150, "l3d_cache_rw l3d_cache_prfm l3d_cache_miss l3d_cache_refill_prfm l1d_cache_hwprf"),
    (0x8155, "l2d_cache_hwprf l3d_cache_hwprf"),
    (0x8158, "stall_frontend_membound stall_frontend_l1i stall_frontend_l2i stall_frontend_mem"),
    (0x815c, "stall_frontend_tlb"),
    (0x8160, "stall_frontend_cpubound stall_frontend_flow stall_frontend_flush stall_frontend_rename"),
    (0x8164, "stall_backend_membound stall_backend_l1d stall_backend_l2d stall_backend_tlb"),
    (0x8168, "stall_backend_st"),
    (0x816a, "stall_backend_cpubound stall_backend_busy stall_backend_ilock stall_backend_rename"),
];

/// The events that hiperf spells otherwise.
const HIPERF_SPELLINGS: &[(&str, u64)] = &[
    ("l1-icache-refill", 0x01),
    ("l1-itlb-refill", 0x02),
    ("l1-dcache-refill", 0x03),
    ("l1-dcache", 0x04),
    ("l1-dtlb-refill", 0x05),
    ("load-retired", 0x06),
    ("store-retired", 0x07),
    ("instruction-retired", 0x08),
    ("exception-taken", 0x09),
    ("exception-return", 0x0a),
    ("l1-icache", 0x14),
    ("l1-dcache-wb", 0x15),
    ("l2-dcache", 0x16),
    ("l2-dcache-refill", 0x17),
    ("l2-dcache-wb", 0x18),
    ("l1-dcache-allocate", 0x1f),
    ("l2-dcache-allocate", 0x20),
    ("l1-dtlb", 0x25),
    ("l1-itlb", 0x26),
    ("l2-icache", 0x27),
    ("l2-icache-refill", 0x28),
    ("l3-dcache-allocate", 0x29),
    ("l3-dcache-refill", 0x2a),
    ("l3-dcache", 0x2b),
    ("l3-dcache-wb", 0x2c),
    ("l2-dtlb-refill", 0x2d),
    ("l2-itlb-refill", 0x2e),
    ("l2-dtlb", 0x2f),
    ("l2-itlb", 0x30),
];
