"""Text in nvFuser's spelling, for forms that no dump in the corpus has."""

RARE_STATEMENTS = [
    "T2_l[ rS2{i0} ](Avg), T3_l[ rS3{i0} ](Var), T4_l[ rS4{i0} ](Count) = Welford ( T0_g[ iS0{i0} "
    "](Avg), allreduce = false )",
    "T2_l[ iS2{i0} ] =scatter(self = T0_g[ iS0{i0} ], dim = 0, src = T0_g[ iS0{i0} ], idx = T1_g[ iS1{i1} ] )",
    "T2_l[ iS2{1 : i0} ] = shift( T0_g[ iS0{i0} ], {1}, {1} )",
    "T2_l[ iS2{( (( (( getMetaData(T0) )).logical_size ))[0] )} ] = (double)std::real(T0_g[ iS0{i0} ]);",
    "T2_l[ ] = full({}float(-inf));",
    "T2_l[ iS2{i0} ] = T0_g[ iS0{i0} ] * std::complex<double>((1.5,-2));",
    "T2_l[ iS2{i0} ] = SegmenterSet( T0_g[ iS0{i0} ] )",
    "GroupedReductionOp(\nT2_l[ rS2{i0} ] = reduction( T0_g[ iS0{i0} ], op = add, initial value = "
    "float(0) )\nallreduce = false )",
    "s4 = getMetaData(T0_g[ iS0{i0} ])\na5 = s4.logical_size\ni6 = a5[1]\na7 = {i0, i6}\nb8 = blockIdx.x >= 0;",
]

SCHEDULED = """\
Fusion after pass: RemoveEmptyPass
Inputs:
  T0_g_float[ideviceIdx.x0{2}, bS1{1 ex 16}] (DeviceMesh{0 1})
  d3
Outputs:
  T1_g_float[iblockIdx.x4{( ceilDiv(i0, 128) )}, rthreadIdx.x5{128}_p] ca_pos( 2 ) produce_pos( 1 )

%kernel {
T1_g_float[iblockIdx.x4{( ceilDiv(i0, 128) )}, rthreadIdx.x5{128}_p] ca_pos( 2 ) produce_pos( 1 )
   = wobble( T0_g_float[ideviceIdx.x0{2}, bS1{1 ex 16}] (DeviceMesh{0 1}), by = d3 )

TransformPrinter :
T1_g_float[iblockIdx.x4{( ceilDiv(i0, 128) )}, rthreadIdx.x5{128}_p] ca_pos( 2 ) produce_pos( 1 )
  logical domain: (iS2{2}, bS3{1})
  allocation domain: (bS3{1}, iS2{2})
  contiguity: n f
    Merge: iS2{2} and bS3{1} -> iS6{( 2 * 1 )}
    Outer split: iS6{( 2 * 1 )} by factor 2 -> iS7{2}, iS8{1}, start offset: 0, stop offset: 0
    iS11{2} = Swizzle1D(iS7{2}, parallelType=deviceIdx.x)
  loop domain: (iblockIdx.x4{( ceilDiv(i0, 128) )}, rthreadIdx.x5{128}_p)
} // %kernel
"""


def body(inputs, outputs, *statements):
    return "\n".join(["Inputs:", *inputs, "Outputs:", *outputs, "", "%kernel_math {", *statements, "}", ""])


def body_with(statement):
    """A fusion around one of the rare statements."""
    x = "T0_g[ iS0{i0} ], float"
    return body([x, "T1_g[ iS1{i1} ], int64_t"], [x], statement)
