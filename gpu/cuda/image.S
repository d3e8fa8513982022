/* The compiled kernels, from the file that IMAGE names. */
    .section .rodata
    .balign 64
    .globl sheaf_cuda_image
sheaf_cuda_image:
    .incbin IMAGE
    .section .note.GNU-stack, "", @progbits
